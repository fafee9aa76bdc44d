from token_optimizer.cli import main

main(prog_name="token-optimizer")
