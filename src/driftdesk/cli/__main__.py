from driftdesk.cli import main

main()
