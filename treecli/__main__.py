from treecli.cli import main

main()
