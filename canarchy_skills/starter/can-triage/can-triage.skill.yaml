schema_version: "canarchy.skill.v1"
skill:
  name: "can-triage"
  summary: "Triage recorded CAN and J1939 captures with CANarchy."
  description: "Triage recorded CAN bus captures with CANarchy, without touching a live bus. Use when given a candump, pcap or pcapng file and asked what is on the bus, what changed between captures, which J1939 faults are active, or whether traffic looks injected or missing."
  tags: ["can", "j1939", "triage", "automotive", "canarchy"]
provider:
  name: "starter"
  kind: "repository"
provenance:
  source_ref: "builtin:starter"
  revision: "0.1.0"
  manifest_path: "can-triage/can-triage.skill.yaml"
  version: "0.1.0"
compatibility:
  canarchy: ">=0.9.0"
entry:
  path: "can-triage/SKILL.md"
  format: "markdown"
inputs:
  requires_context: ["capture_files"]
  accepted_artifacts: ["candump", "pcap", "pcapng", "dbc"]
outputs:
  expected_artifacts: ["triage_summary"]
  response_style: "structured_markdown"
required_tools: ["capture_info", "stats", "compare", "re_anomalies", "filter"]
supported_capture_types: ["candump", "pcap", "pcapng"]
examples:
  - prompt: "What is on the bus in drive.candump?"
  - prompt: "Compare these captures from before and after the warning lamp came on."
