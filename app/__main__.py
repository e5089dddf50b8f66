from reelmill.cli import main

main()
