from tilepass.cli.process import main

main()
