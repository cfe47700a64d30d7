//! How other machines reach this one.

use super::Host;

impl Host {
    /// The IPv4 address of the interface that has the default route, or else the machine's name.
    pub fn address_on_the_network(&self) -> String {
        self.address_of_the_default_route()
            .or_else(|| self.read_system("/proc/sys/kernel/hostname"))
            .unwrap_or_else(|| "0.0.0.0".to_owned())
    }

    fn address_of_the_default_route(&self) -> Option<String> {
        let routes = self.read_system("/proc/net/route")?;
        let name = routes.lines().find_map(|line| {
            let mut fields = line.split_whitespace();
            let interface = fields.next()?;
            (fields.next()? == "00000000").then_some(interface)
        })?;
        let interfaces = if_addrs::get_if_addrs().ok()?;
        let interface = interfaces
            .iter()
            .find(|interface| interface.name == name && interface.ip().is_ipv4())?;
        Some(interface.ip().to_string())
    }
}
