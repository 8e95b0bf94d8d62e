from bdtool.cli.main import run

run()
