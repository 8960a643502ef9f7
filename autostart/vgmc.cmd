@echo off
rem Windows. Change the path and the preset below. Press Win+R, type shell:startup, and copy this file there.
rem To keep the machine awake, run once: powercfg /change standby-timeout-ac 0
:play
"%USERPROFILE%\vgmc\.venv\Scripts\vgmc.exe" run --headless --preset show
if %errorlevel% equ 0 exit /b
timeout /t 2 /nobreak >nul
goto play
