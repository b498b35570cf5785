//! The binary. It is apart from the library only so that the fuzz targets can link that.

fn main() -> std::process::ExitCode {
    profd::run()
}
