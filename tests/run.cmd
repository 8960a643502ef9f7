@echo off
rem The Windows form of tests/run: sets up .venv, and runs the tests. Arguments go to pytest.
rem It is a batch file, since PowerShell's default policy refuses scripts.
setlocal
cd /d "%~dp0.."
set /p version=<.python-version
if not exist .venv\Scripts\python.exe py -%version% -m venv .venv
if not exist .venv\Scripts\python.exe exit /b 1
.venv\Scripts\python.exe -m pip install --quiet --editable ".[link,study,train,test]"
if errorlevel 1 exit /b 1
set OMP_NUM_THREADS=1
set OPENBLAS_NUM_THREADS=1
.venv\Scripts\python.exe -m pytest -q -n 3 --dist worksteal %*
