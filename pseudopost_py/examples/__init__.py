"""Worked examples, and the data and simulators behind them."""
