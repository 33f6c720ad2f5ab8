"""The parts of the terminal report. Each turns the report model into rich renderables."""
