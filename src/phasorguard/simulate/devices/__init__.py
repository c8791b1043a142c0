"""The dynamic models. A new one is a file here and a row in DEVICES."""

from phasorguard.simulate.devices.esac1a import ESAC1A
from phasorguard.simulate.devices.esdc2a import ESDC2A
from phasorguard.simulate.devices.esst3a import ESST3A
from phasorguard.simulate.devices.exdc2 import EXDC2
from phasorguard.simulate.devices.exst1 import EXST1
from phasorguard.simulate.devices.gast import GAST
from phasorguard.simulate.devices.gencls import GENCLS
from phasorguard.simulate.devices.genrou import GENROU
from phasorguard.simulate.devices.gensal import GENSAL
from phasorguard.simulate.devices.hygov import HYGOV
from phasorguard.simulate.devices.ieeeg1 import IEEEG1
from phasorguard.simulate.devices.ieeest import IEEEST
from phasorguard.simulate.devices.ieeex1 import IEEEX1
from phasorguard.simulate.devices.sexs import SEXS
from phasorguard.simulate.devices.st2cut import ST2CUT
from phasorguard.simulate.devices.tgov1 import TGOV1

DEVICES = {
    device.name: device
    for device in (
        GENCLS,
        GENROU,
        GENSAL,
        SEXS,
        EXDC2,
        IEEEX1,
        ESDC2A,
        EXST1,
        ESST3A,
        ESAC1A,
        TGOV1,
        IEEEG1,
        HYGOV,
        GAST,
        IEEEST,
        ST2CUT,
    )
}
