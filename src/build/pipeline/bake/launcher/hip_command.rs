//! The command that compiles one HIP file, taken apart.

use std::ffi::OsStr;
use std::process::Command;

use super::value_of;

/// A HIP file is compiled once for the host and once for each target. This is the name of the host's side.
pub const HOST: &str = "host";

pub struct HipCommand<'a> {
    compiler: &'a OsStr,
    arguments: &'a [String],
    pub source: &'a str,
    pub object: &'a str,
    /// The flags, without the targets and without what names this one file.
    pub shared: Vec<&'a str>,
    pub targets: Vec<&'a str>,
    /// The flag that tells this file's symbols from those of the others.
    unit_id: Option<&'a str>,
}

impl<'a> HipCommand<'a> {
    /// `None` for a command that compiles no `.cu` file, such as CMake's own tests of the compiler.
    pub fn parse(compiler: &'a OsStr, arguments: &'a [String]) -> Option<Self> {
        let mut command = Self {
            compiler,
            arguments,
            source: arguments.iter().rfind(|it| it.ends_with(".cu"))?,
            object: value_of(arguments, "-o")?,
            shared: Vec::new(),
            targets: Vec::new(),
            unit_id: None,
        };
        let mut arguments = arguments.iter().map(String::as_str);
        while let Some(argument) = arguments.next() {
            if matches!(argument, "-o" | "-MF" | "-MT" | "-MQ" | "-x") {
                // Skip the flag's value too.
                arguments.next();
            } else if let Some(target) = argument.strip_prefix("--offload-arch=") {
                if !command.targets.contains(&target) {
                    command.targets.push(target);
                }
            } else if argument.starts_with("-cuid=") {
                command.unit_id = Some(argument);
            } else if !matches!(argument, "-c" | "-MD" | "-MMD") && argument != command.source {
                command.shared.push(argument);
            }
        }
        Some(command)
    }

    /// The command as it was given.
    pub fn whole(&self) -> Command {
        let mut command = Command::new(self.compiler);
        command.args(self.arguments);
        command
    }

    /// The start of a command for another input or output.
    pub fn with_shared_flags(&self) -> Command {
        let mut command = Command::new(self.compiler);
        command.args(&self.shared).args(["-x", "hip"]);
        command
    }

    /// The flags that compile only the host's side, or only one target's as far as its IR.
    pub fn flags_for_only(&self, side: &str) -> Vec<String> {
        let (flags, targets): (&[&str], &[&str]) = match side {
            HOST => (&["--offload-host-only"], &self.targets),
            _ => (
                &[
                    "--offload-device-only",
                    "--no-gpu-bundle-output",
                    "-emit-llvm",
                ],
                &[side],
            ),
        };
        let flags = flags.iter().map(ToString::to_string);
        let targets = targets
            .iter()
            .map(|target| format!("--offload-arch={target}"));
        flags.chain(targets).collect()
    }

    /// The command that prints one target's IR as it is before any optimisation.
    pub fn printing_ir(&self, target: &str) -> Command {
        let mut command = self.with_shared_flags();
        command.args(self.flags_for_only(target)).args(self.unit_id);
        command.args(["-Xclang", "-disable-llvm-passes", "-Qunused-arguments"]);
        command.args(["-c", self.source, "-o", "-"]);
        command
    }

    /// The flags that can still act once the IR is made. Macros and folders of headers have had their effect by then.
    pub fn flags_after_the_ir(&self) -> Vec<&str> {
        const FOR_THE_PREPROCESSOR: [&str; 4] = ["-D", "-I", "-isystem", "-ffile-prefix-map="];
        let mut kept = Vec::new();
        let mut flags = self.shared.iter().copied();
        while let Some(flag) = flags.next() {
            if FOR_THE_PREPROCESSOR.contains(&flag) {
                // Skip the flag's value too.
                flags.next();
            } else if flag.starts_with("-X") || flag == "-mllvm" {
                // The next flag is for another tool, and may mean anything there.
                kept.push(flag);
                kept.extend(flags.next());
            } else if !FOR_THE_PREPROCESSOR
                .iter()
                .any(|start| flag.starts_with(start))
            {
                kept.push(flag);
            }
        }
        kept
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_flags_for_the_preprocessor_are_left_out_after_the_ir() {
        let line = "-DA=1 -I../src -isystem ../rocm -O3 -mllvm -Dx -Xclang -Iy --offload-arch=gfx1151 \
                    -ffast-math -MD -MT a.o -MF a.d -o a.o -x hip -c a.cu -ffile-prefix-map=/w=.. -cuid=1";
        let arguments: Vec<_> = line.split_whitespace().map(str::to_owned).collect();

        let command = HipCommand::parse("clang".as_ref(), &arguments).unwrap();

        assert_eq!(
            command.flags_after_the_ir().join(" "),
            "-O3 -mllvm -Dx -Xclang -Iy -ffast-math"
        );
        assert_eq!(command.targets, ["gfx1151"]);
    }
}
