from canarchy_skills.cli import main

main()
