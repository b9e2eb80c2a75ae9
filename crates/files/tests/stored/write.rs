//! Stores a tensor of each type that this build has. The README says how to run it.

use restride_tensor::dtype::DType;
use restride_tensor::layout::LayoutOps;
use restride_files::safetensors::Writer;
use restride_tensor::{DynTensor, TensorOps};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let table: serde_json::Value = serde_json::from_slice(&std::fs::read("../elements.json")?)?;
    let mut tensors = std::collections::BTreeMap::new();
    for &dtype in DType::ALL {
        let hex = table[dtype.name()]["hex"].as_str().ok_or(dtype.name())?;
        let bytes = (0..hex.len()).step_by(2).map(|i| u8::from_str_radix(&hex[i..i + 2], 16));
        let bytes = bytes.collect::<Result<Vec<_>, _>>()?;
        let flat = DynTensor::from_vec(bytes, [hex.len() / 2])?.reinterpret(dtype)?;
        let column_major = flat.reshape([2, 3])?.transpose().to_tensor()?.transpose();
        tensors.insert(dtype.name(), column_major);
    }
    tensors.insert("scalar", DynTensor::from_vec(vec![-7i16], [])?);
    tensors.insert("empty", DynTensor::zeros([0, 3], DType::F32)?);
    std::fs::write("serde.json", serde_json::to_string(&tensors)?)?;
    std::fs::write("serde.postcard", postcard::to_allocvec(&tensors)?)?;

    let mut writer = Writer::new();
    for (&name, tensor) in &tensors {
        let mut alone = Writer::new();
        alone.insert(name, tensor.view(), tensor.dtype());
        match alone.save("types.safetensors") {
            Ok(()) => writer.insert(name, tensor.view(), tensor.dtype()),
            Err(error) => println!("left out: {error}"),
        }
    }
    writer.insert_metadata("note", "größe \"1\"");
    Ok(writer.save("types.safetensors")?)
}
