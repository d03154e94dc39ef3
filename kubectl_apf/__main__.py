from kubectl_apf.cli.main import main

main()
