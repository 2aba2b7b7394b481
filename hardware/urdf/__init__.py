"""Reading a robot's size, wheels and sensors from its URDF."""
