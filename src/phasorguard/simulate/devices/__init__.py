"""The dynamic models. A new one is a file here and a row in DEVICES."""

from phasorguard.simulate.devices.dc_exciter import ESDC1A, ESDC2A, EXDC1, EXDC2, IEEEX1
from phasorguard.simulate.devices.esac1a import ESAC1A
from phasorguard.simulate.devices.esac6a import ESAC6A
from phasorguard.simulate.devices.esst1a import ESST1A
from phasorguard.simulate.devices.esst3a import ESST3A
from phasorguard.simulate.devices.esst4b import ESST4B
from phasorguard.simulate.devices.exac1 import EXAC1
from phasorguard.simulate.devices.exac2 import EXAC2
from phasorguard.simulate.devices.expic1 import EXPIC1
from phasorguard.simulate.devices.exst1 import EXST1
from phasorguard.simulate.devices.gast import GAST
from phasorguard.simulate.devices.gencls import GENCLS
from phasorguard.simulate.devices.genrou import GENROE, GENROU
from phasorguard.simulate.devices.gensal import GENSAE, GENSAL
from phasorguard.simulate.devices.ggov1 import GGOV1
from phasorguard.simulate.devices.hygov import HYGOV
from phasorguard.simulate.devices.ieeeg1 import IEEEG1
from phasorguard.simulate.devices.ieeest import IEEEST
from phasorguard.simulate.devices.ieeet1 import IEEET1
from phasorguard.simulate.devices.ieeet2 import IEEET2
from phasorguard.simulate.devices.ieesgo import IEESGO
from phasorguard.simulate.devices.pss2 import PSS2A, PSS2B
from phasorguard.simulate.devices.reeca1 import REECA1
from phasorguard.simulate.devices.reecb1 import REECB1
from phasorguard.simulate.devices.regca1 import REGCA1
from phasorguard.simulate.devices.repca1 import REPCA1
from phasorguard.simulate.devices.scrx import SCRX
from phasorguard.simulate.devices.sexs import SEXS
from phasorguard.simulate.devices.st2cut import ST2CUT
from phasorguard.simulate.devices.stab2a import STAB2A
from phasorguard.simulate.devices.tgov1 import TGOV1
from phasorguard.simulate.devices.wsieg1 import WSIEG1

DEVICES = {
    device.name: device
    for device in (
        GENCLS, GENROU, GENROE, GENSAL, GENSAE,
        SEXS, SCRX, EXST1, ESST1A, ESST3A, ESST4B, EXPIC1,
        IEEET1, IEEET2, IEEEX1, EXDC1, EXDC2, ESDC1A, ESDC2A,
        EXAC1, EXAC2, ESAC1A, ESAC6A,
        TGOV1, IEEEG1, WSIEG1, IEESGO, HYGOV, GAST, GGOV1,
        IEEEST, ST2CUT, PSS2A, PSS2B, STAB2A,
        REGCA1, REECA1, REECB1, REPCA1,
    )
}  # fmt: skip
