- id: skills-validate
  name: Validate agent skills
  description: Check every SKILL.md, canarchy.skill.v1, MANIFEST.json and bundle.json skill in the repository.
  entry: skills validate
  language: python
  # Editing or deleting any of a skill's files can break its manifest, so the changed names are not enough.
  pass_filenames: false
  always_run: true
