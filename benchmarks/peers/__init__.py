"""Other libraries' timings. They run in an environment of their own, without elrdgl."""
