import sys
from pathlib import Path

from knnd.precompile.prebuild import prebuild, use_usual_kernels

if len(sys.argv) != 2 or sys.argv[1].startswith("-"):
    sys.exit("usage: python -m knnd.precompile FOLDER")
prebuild(Path(sys.argv[1]), use_usual_kernels)
