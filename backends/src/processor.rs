//! The processor features by which the Rust libraries and their matrix kernels pick their code.

/// Returns the device of a backend on the CPU.
pub(crate) fn describe_processor() -> &'static str {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx512f") {
        let has_bf16 = is_x86_feature_detected!("avx512bf16") && is_x86_feature_detected!("avx512vl");
        return if has_bf16 { "cpu with avx512bf16, avx512" } else { "cpu with avx512" };
    }
    "cpu"
}
