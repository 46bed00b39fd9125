from tilepass.cli.main import main

main()
