fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=worker.proto");
    // protox compiles it in Rust, so that building needs no protoc.
    let descriptors = protox::compile(["worker.proto"], ["."])?;
    Ok(tonic_prost_build::configure().build_transport(false).bytes(".").compile_fds(descriptors)?)
}
