import sys

from elrdgl.cli import main

sys.exit(main(["grid", *sys.argv[1:]]))
