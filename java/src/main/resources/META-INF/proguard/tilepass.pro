# onnxruntime's native code finds these by name, which a minified app would change.
-keep class ai.onnxruntime.** { *; }
