schema_version: "canarchy.skill.v1"
skill:
  name: "using-skills"
  summary: "Find, pin, install and load skills with the skills command."
  description: "Find, inspect, pin, install and load agent skills with the skills command. Use when asked to find, add, update or remove a skill, when working with skills.toml or skills.lock, or when a command reports a SKILL_ error code."
  tags: ["cli", "install", "search", "pinning"]
provider:
  name: "starter"
  kind: "repository"
provenance:
  source_ref: "builtin:starter"
  revision: "0.2.0"
  manifest_path: "using-skills/using-skills.skill.yaml"
  version: "0.2.0"
compatibility:
  canarchy: ">=0"
entry:
  path: "using-skills/SKILL.md"
  format: "markdown"
required_tools: ["skills"]
examples:
  - prompt: "Find a skill for this task and add it to this project."
  - prompt: "Which of our skills are out of date, and what changed?"
