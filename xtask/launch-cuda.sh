#!/bin/sh
# Starts opconform with CUDA 13's libraries, from a toolkit or from the wheels that PyTorch brings.
wheels=$("${OPCONFORM_PYTHON:-python3}" -c '
import glob, sys
print(":".join(lib for folder in sys.path for lib in glob.glob(folder + "/nvidia/*/lib")))' 2>/dev/null)
LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}${wheels:+$wheels:}/usr/local/cuda/lib64:/usr/local/nvidia/lib64"
export LD_LIBRARY_PATH OPCONFORM_COMMAND="$0"
exec "$(dirname "$0")/opconform.bin" "$@"
