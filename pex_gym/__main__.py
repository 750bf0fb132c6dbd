"""`python -m pex_gym` is `pex`."""

import sys

from pex_gym.cli import main

sys.exit(main())
