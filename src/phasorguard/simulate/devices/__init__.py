"""The dynamic models. A new one is a file here and a row in DEVICES."""

from phasorguard.simulate.devices.gencls import GENCLS
from phasorguard.simulate.devices.genrou import GENROU
from phasorguard.simulate.devices.gensal import GENSAL
from phasorguard.simulate.devices.sexs import SEXS
from phasorguard.simulate.devices.tgov1 import TGOV1

DEVICES = {
    device.name: device
    for device in (
        GENCLS,
        GENROU,
        GENSAL,
        SEXS,
        TGOV1,
    )
}
