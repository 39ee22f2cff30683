from roostd.main import main

main()
