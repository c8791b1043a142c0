"""The IEEE C37.118 synchrophasor protocol, free of sockets."""
