from fourfold.execution.threads import memory_bytes

__all__ = ["memory_bytes"]
