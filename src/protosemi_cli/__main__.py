from protosemi_cli.cli.app import main

main()
