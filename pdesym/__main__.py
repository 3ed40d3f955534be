from pdesym.cli import main

main()
