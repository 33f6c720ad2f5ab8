"""Put the inputs on one timeline, and show the result as text, JSON or HTML."""
