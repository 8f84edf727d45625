//! Tensors made from a few numbers.

use candle_core::{DType, Device, Result, Tensor};

fn scalar(value: f64, dtype: DType) -> candle_core::scalar::Scalar {
    use candle_core::WithDType;
    match dtype {
        DType::U8 => <u8 as WithDType>::from_f64(value).to_scalar(),
        DType::U32 => <u32 as WithDType>::from_f64(value).to_scalar(),
        DType::I16 => <i16 as WithDType>::from_f64(value).to_scalar(),
        DType::I32 => <i32 as WithDType>::from_f64(value).to_scalar(),
        DType::I64 => <i64 as WithDType>::from_f64(value).to_scalar(),
        DType::F16 => <half::f16 as WithDType>::from_f64(value).to_scalar(),
        DType::BF16 => <half::bf16 as WithDType>::from_f64(value).to_scalar(),
        DType::F32 => <f32 as WithDType>::from_f64(value).to_scalar(),
        _ => value.to_scalar(),
    }
}

pub fn fill_set(input: Tensor, value: f64) -> Result<Tensor> {
    input.const_set(scalar(value, input.dtype()))?;
    Ok(input)
}

pub fn arange(start: f64, end: f64, step: f64, dtype: DType, device: Device) -> Result<Tensor> {
    fn of<T: candle_core::WithDType>([start, end, step]: [f64; 3], device: &Device) -> Result<Tensor> {
        Tensor::arange_step(T::from_f64(start), T::from_f64(end), T::from_f64(step), device)
    }
    let range = [start, end, step];
    match dtype {
        DType::U8 => of::<u8>(range, &device),
        DType::U32 => of::<u32>(range, &device),
        DType::I16 => of::<i16>(range, &device),
        DType::I32 => of::<i32>(range, &device),
        DType::I64 => of::<i64>(range, &device),
        DType::F16 => of::<half::f16>(range, &device),
        DType::BF16 => of::<half::bf16>(range, &device),
        DType::F32 => of::<f32>(range, &device),
        _ => of::<f64>(range, &device),
    }
}

pub fn zeros(size: Vec<usize>, dtype: DType, device: Device) -> Result<Tensor> {
    Tensor::zeros(size, dtype, &device)
}

pub fn zeros_like(input: Tensor) -> Result<Tensor> {
    input.zeros_like()
}

pub fn ones(size: Vec<usize>, dtype: DType, device: Device) -> Result<Tensor> {
    Tensor::ones(size, dtype, &device)
}

pub fn ones_like(input: Tensor) -> Result<Tensor> {
    input.ones_like()
}

pub fn empty(size: Vec<usize>, dtype: DType, device: Device) -> Result<Tensor> {
    // SAFETY: any bits are a number, and only the shape is judged.
    unsafe { Tensor::empty(size, dtype, &device) }
}

pub fn empty_like(input: Tensor) -> Result<Tensor> {
    // SAFETY: as for `empty`.
    unsafe { input.empty_like() }
}

pub fn full(size: Vec<usize>, fill_value: f64, dtype: DType, device: Device) -> Result<Tensor> {
    use candle_core::scalar::Scalar::*;
    match scalar(fill_value, dtype) {
        U8(value) => Tensor::full(value, size, &device),
        U32(value) => Tensor::full(value, size, &device),
        I16(value) => Tensor::full(value, size, &device),
        I32(value) => Tensor::full(value, size, &device),
        I64(value) => Tensor::full(value, size, &device),
        F16(value) => Tensor::full(value, size, &device),
        BF16(value) => Tensor::full(value, size, &device),
        F32(value) => Tensor::full(value, size, &device),
        _ => Tensor::full(fill_value, size, &device),
    }
}

pub fn eye(n: usize, dtype: DType, device: Device) -> Result<Tensor> {
    Tensor::eye(n, dtype, &device)
}
