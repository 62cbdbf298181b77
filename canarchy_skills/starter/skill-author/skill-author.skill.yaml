schema_version: "canarchy.skill.v1"
skill:
  name: "skill-author"
  summary: "Write, check and package an agent skill."
  description: "Write, check and package an agent skill. Use when asked to create a skill, turn a procedure into one, fix a SKILL.md or a canarchy.skill.v1 manifest, or find out why a skill is never chosen."
  tags: ["authoring", "manifest", "validation"]
provider:
  name: "starter"
  kind: "repository"
provenance:
  source_ref: "builtin:starter"
  revision: "0.3.0"
  manifest_path: "skill-author/skill-author.skill.yaml"
  version: "0.3.0"
compatibility:
  canarchy: ">=0"
entry:
  path: "skill-author/SKILL.md"
  format: "markdown"
outputs:
  expected_artifacts: ["skill_folder"]
required_tools: ["skills"]
examples:
  - prompt: "Turn our release checklist into a skill."
  - prompt: "Why does the agent never pick this skill?"
