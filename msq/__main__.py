from msq.cli import main

main()
