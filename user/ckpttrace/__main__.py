"""Entry point of `python -m ckpttrace`."""

import sys

from ckpttrace.cli.main import main

sys.exit(main())
