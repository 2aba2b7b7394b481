"""Where Navigate's episodes take place, and how each is drawn."""
