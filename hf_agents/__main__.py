from hf_agents._cli.app import main

main()
