"""The only code that knows CmdStan: install, compile cache, evaluator, CSV files."""
