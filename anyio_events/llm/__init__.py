"""Messages, events, the message writer, failures, models, history repair and the JSON form. No I/O."""
