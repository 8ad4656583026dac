"""The commands that set a project up: demo, try, init, doctor, pack and revision."""
