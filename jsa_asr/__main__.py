from jsa_asr.cli import main

main()
