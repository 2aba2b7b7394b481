"""One file a device: bases, scanners, localizers and cameras."""
