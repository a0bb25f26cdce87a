from zigzag_plus.cli.main import main

if __name__ == "__main__":
    main()
