"""The batched simulator, episodes, random streams and the kernel decorator."""
