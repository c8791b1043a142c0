from phasorguard.cli import main

main()
