//! A backend on the CPU, for tests. It runs `kernels.cu` itself, compiled as C++, and stands in for
//! cuDNN with candle's operations. Fresh memory holds NaN, and a misaligned access stops the test.

use std::ffi::{CString, c_char, c_int, c_void};
use std::process::Command;
use std::sync::OnceLock;

use candle_core::{CpuStorage, DType, Device, Shape, Storage, Tensor, Var};

use super::backend::{ALIGNMENT, BLOCK_SIZE, Backend, Conv, Product, Word};
use crate::{Precision, Result, portable};

/// As in `emulator.cpp`.
#[repr(C)]
struct Launch {
    kernel: *const c_char,
    words: *const u64,
    kinds: *const c_char,
    blocks: u32,
    block_size: u32,
}

type Emulate = unsafe extern "C" fn(*const Launch) -> bool;

unsafe extern "C" {
    fn dlopen(file: *const c_char, mode: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> Option<Emulate>;
}

pub struct Emulator {
    dtype: DType,
    emulate: Emulate,
}

impl Emulator {
    pub fn of(precision: Precision) -> &'static Self {
        static F32: OnceLock<Emulator> = OnceLock::new();
        static BF16: OnceLock<Emulator> = OnceLock::new();
        match precision {
            Precision::Bf16 => BF16.get_or_init(|| Self::compile(DType::BF16, "-DBF16")),
            _ => F32.get_or_init(|| Self::compile(DType::F32, "-DF32")),
        }
    }

    fn compile(dtype: DType, define: &str) -> Self {
        const RTLD_NOW: c_int = 2;
        let folder = tempfile::tempdir().unwrap();
        let library = folder.path().join("emulator.so");
        let status = Command::new("c++")
            .args([
                "-std=c++17",
                "-O1",
                "-Wall",
                "-Werror",
                "-shared",
                "-fPIC",
                define,
            ])
            .args(["-fvisibility=hidden", "-fno-strict-aliasing"])
            .args(["-fsanitize=undefined", "-fsanitize-undefined-trap-on-error"])
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/src/gpu/emulator.cpp"))
            .arg("-o")
            .arg(&library)
            .status();
        assert!(status.expect("the emulator needs a C++ compiler").success());
        let file = CString::new(library.to_str().unwrap()).unwrap();
        // SAFETY: the library is ours, has `emulate` with this signature, and is never closed.
        let emulate = unsafe {
            let library = dlopen(file.as_ptr(), RTLD_NOW);
            assert!(!library.is_null());
            dlsym(library, c"emulate".as_ptr()).unwrap()
        };
        Self { dtype, emulate }
    }

    /// A map, or filters, as f32 with the channels second.
    fn read(&self, map: &Tensor) -> Result<Var> {
        assert!(map.is_contiguous() && map.dtype() == self.dtype);
        self.assert_aligned(&[map]);
        let values = map.to_dtype(DType::F32)?.permute((0, 3, 1, 2))?;
        Ok(Var::from_tensor(&values)?)
    }

    fn write(&self, into: &Tensor, values: &Tensor, add: bool) -> Result<()> {
        let mut values = values.detach().permute((0, 2, 3, 1))?;
        assert!(into.is_contiguous() && into.dims() == values.dims());
        self.assert_aligned(&[into]);
        if add {
            values = (values + into.to_dtype(DType::F32)?)?;
        }
        let values = values.to_dtype(into.dtype())?.force_contiguous()?;
        let bytes = into.elem_count() * into.dtype().size_in_bytes();
        let from = self.address(&values)?;
        let into = self.address(into)?;
        // SAFETY: both are contiguous tensors of this size, which no other thread has.
        unsafe { std::ptr::copy_nonoverlapping(from as *const u8, into as *mut u8, bytes) };
        Ok(())
    }

    fn gradient(&self, y: &Tensor, dy: &Tensor, by: &Var) -> Result<Tensor> {
        let loss = (y * self.read(dy)?.detach())?.sum_all()?;
        Ok(loss.backward()?.remove(by).expect("it is an input"))
    }

    fn assert_aligned(&self, tensors: &[&Tensor]) {
        assert!(
            tensors
                .iter()
                .all(|tensor| self.address(tensor).unwrap().is_multiple_of(ALIGNMENT))
        );
    }
}

impl Backend for Emulator {
    fn dtype(&self) -> DType {
        self.dtype
    }

    fn allocate(&self, shape: Shape, dtype: DType) -> Result<Tensor> {
        let values = vec![f32::NAN; shape.elem_count()];
        Ok(Tensor::from_vec(values, shape, &Device::Cpu)?.to_dtype(dtype)?)
    }

    fn address(&self, tensor: &Tensor) -> Result<u64> {
        let (storage, layout) = tensor.storage_and_layout();
        Ok(match &*storage {
            Storage::Cpu(CpuStorage::F32(values)) => {
                values[layout.start_offset()..].as_ptr() as u64
            }
            Storage::Cpu(CpuStorage::BF16(values)) => {
                values[layout.start_offset()..].as_ptr() as u64
            }
            _ => panic!("{tensor:?}"),
        })
    }

    unsafe fn launch(&self, kernel: &'static str, blocks: u32, words: &[Word]) -> Result<()> {
        let kind = |word: &Word| match word {
            Word::Pointer(_) => b'p',
            Word::Integer(_) => b'i',
            Word::Float(_) => b'f',
        };
        let kinds = CString::new(words.iter().map(kind).collect::<Vec<_>>()).unwrap();
        let bits: Vec<u64> = words.iter().map(|word| word.bits()).collect();
        let name = CString::new(kernel).unwrap();
        let launch = Launch {
            kernel: name.as_ptr(),
            words: bits.as_ptr(),
            kinds: kinds.as_ptr(),
            blocks,
            block_size: BLOCK_SIZE,
        };
        // SAFETY: the caller vouches for the words.
        let known = unsafe { (self.emulate)(&launch) };
        assert!(known, "there is no kernel {kernel} that takes {kinds:?}");
        Ok(())
    }

    fn conv(&self, product: Product, conv: Conv<'_>, add: bool) -> Result<()> {
        let x = self.read(conv.input)?;
        let weights = self.read(conv.weights)?;
        let y = portable::conv(&x, &weights, weights.dim(2)?, conv.stride)?;
        match product {
            Product::Output => self.write(conv.output, &y, add),
            Product::Input => self.write(conv.input, &self.gradient(&y, conv.output, &x)?, add),
            Product::Weights => self.write(
                conv.weights,
                &self.gradient(&y, conv.output, &weights)?,
                add,
            ),
        }
    }
}
