from softtree_cli.app import main

main()
