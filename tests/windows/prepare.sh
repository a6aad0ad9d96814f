#!/usr/bin/env bash
# Install Windows' Python with the locked libraries, without torch, for the tests in this directory.
# The installation is cached by the hash of its inputs, and .wine links to it.
# Needs Debian 12 on x86-64, root, micromamba, and `python3 bootstrap.py install` to have run.
set -euo pipefail
cd "$(dirname "$0")/../.."
python_version=$(cat .python-version)
cache_root=${XDG_CACHE_HOME:-$HOME/.cache}/cubeturn-tests
requirements=$(python3 -c "import bootstrap; print(bootstrap.read_requirements('without-torch').decode())")
psychopy_requirements=$(python3 -c "import bootstrap; print(*bootstrap.read_psychopy_requirements(), sep='\n')")
input_hash=$(cat tests/windows/prepare.sh .python-version lock.txt - <<<"$requirements $psychopy_requirements" | sha256sum)
installation=$cache_root/wine-${input_hash:0:12}
site_packages=$installation/python/Lib/site-packages

if ! dpkg --status wine wine64 xauth binutils-mingw-w64-x86-64 &>/dev/null; then
    apt-get -qq update || true # One stale source makes it fail.
    DEBIAN_FRONTEND=noninteractive apt-get -qq install -y --no-install-recommends wine wine64 xauth binutils-mingw-w64-x86-64
fi
rm -rf .wine
ln -s "$installation" .wine
if [ -e "$installation/complete" ]; then
    exit 0
fi
rm -rf "$cache_root"/wine-*

micromamba create --quiet --yes --root-prefix "$installation/mamba" --prefix "$installation/python" \
    --platform win-64 --channel conda-forge --override-channels "python=$python_version" "python-gil"
rm -rf "$installation/python/lib" "$installation/mamba" # lib holds pip, at its path for Linux.

install=(.uv/bin/uv pip install --quiet --python .venv/bin/python --target "$site_packages"
    --python-platform x86_64-pc-windows-msvc --python-version "$python_version" --only-binary :all:)
"${install[@]}" --constraints lock.txt --requirements - <<<"$requirements"
"${install[@]}" --no-deps --requirements - <<<"$psychopy_requirements"
"${install[@]}" --no-deps 'pyqt6==6.4.*' 'pyqt6-qt6==6.4.*' # Newer ones call Windows functions that Wine 8 lacks.
cp -r .venv/lib/*/site-packages/cubeturn-*.dist-info "$site_packages"

# Wine 8 lacks ProcessPrng, which pydantic imports. It is equivalent to RtlGenRandom.
printf '%s\n' 'LIBRARY bcryptprimitives.dll' EXPORTS 'ProcessPrng = advapi32.SystemFunction036' >"$installation/prng.def"
x86_64-w64-mingw32-as /dev/null -o "$installation/prng.o"
x86_64-w64-mingw32-ld --shared --entry 0 "$installation/prng.o" "$installation/prng.def" \
    -o "$installation/python/bcryptprimitives.dll"
# Wine 8 lacks CM_MapCrToWin32Err too. pyserial looks it up on import, and calls it only to list ports.
sed -i 's/cfgmgr32\.CM_MapCrToWin32Err/lambda code, default: default/' "$site_packages/serial/tools/list_ports_windows.py"
# Wine 8 aborts in a WMI query. Without this extension, the module platform uses other system calls.
rm "$installation/python/DLLs/_wmi.pyd"
# PsychoPy calls os.getppid. For a process with no Windows parent, that calls PssCaptureSnapshot, which Wine 8 lacks.
echo 'import os; os.getppid = os.getpid' >"$site_packages/wine-getppid.pth"

WINEPREFIX=$installation/prefix WINEDEBUG=-all WINEDLLOVERRIDES="mscoree,mshtml=" \
    xvfb-run --auto-servernum sh -c 'wineboot --init && wine winecfg -v win10 && wineserver --wait'
touch "$installation/complete"
