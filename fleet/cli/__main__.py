from fleet.cli.main import app

app(prog_name="fleetkeeper")
